name: Release

on:
  push:
    tags: ["v[0-9]+.*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag, the crates and the chart agree
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/agentws/Chart.yaml
          grep -Fx "appVersion: $version" charts/agentws/Chart.yaml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  test:
    uses: ./.github/workflows/test.yaml

  # Each architecture is built on its own hardware, since Rust under emulation takes hours.
  images:
    needs: [version, test]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ needs.version.outputs.registry }}
      TAG: ${{ needs.version.outputs.version }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - name: Build, start and push the images
        run: |
          publish() {
            docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --tag "$REGISTRY/$1:$TAG" --file "$2" .
            docker run --rm "$REGISTRY/$1:$TAG" --help
            docker push "$REGISTRY/$1:$TAG"
          }
          publish agentws operator/Dockerfile
          publish agentws-sandbox sandbox-agent/Dockerfile

  chart:
    needs: [version, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ${{ needs.version.outputs.registry }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Sign in to the registry
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - name: Join the architectures under one tag
        run: |
          for image in "$REGISTRY"/agentws{,-sandbox}:"$VERSION"; do
            docker buildx imagetools create --tag "$image" "$image"-{amd64,arm64}
          done
      - name: Publish the chart, pointing at these images
        run: |
          sed -i "s|^  registry: .*|  registry: $REGISTRY|" charts/agentws/values.yaml
          helm package charts/agentws
          helm push "agentws-$VERSION.tgz" "oci://$REGISTRY/charts"
