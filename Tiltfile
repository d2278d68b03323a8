# Rebuilds and reinstalls the real chart whenever a source file changes, and shows the pods' logs.
#
#   manifests/kind/up && tilt up
#   e2e/cluster up && e2e/cluster exec -- tilt up --stream

DEPLOY_COMMANDS = {
    'kind-agentws': 'manifests/kind/up',
    'agentws-e2e': 'e2e/cluster deploy',
}

if k8s_context() not in DEPLOY_COMMANDS:
    fail("The context is '%s', which is not a development cluster. Run manifests/kind/up, or use e2e/cluster exec." % k8s_context())
allow_k8s_contexts(k8s_context())

# A first build compiles every dependency.
update_settings(k8s_upsert_timeout_secs=3600)

# Tilt learns which pods to follow from the objects that the command prints.
k8s_custom_deploy(
    'agentws',
    apply_cmd=DEPLOY_COMMANDS[k8s_context()] + ' >&2 && kubectl get deployments,services --namespace agentws --output yaml',
    delete_cmd='helm uninstall agentws --namespace agentws --ignore-not-found',
    deps=['Cargo.lock', 'Cargo.toml', 'charts', 'crds', 'e2e/values.json', 'operator', 'proto', 'sandbox-agent'],
)

watch_settings(ignore=['operator/*/tests', 'proto/tests', 'sandbox-agent/**/tests'])
