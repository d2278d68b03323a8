{{- /* Helm never upgrades a chart's crds/ folder, so they are templates. Their own annotations keep them on uninstall. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
