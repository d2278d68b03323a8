name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  all:
    name: Lints and tests, the test cluster's included
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # The runner's second disk has room for the builds and the images.
      AGENTWS_CACHE: /mnt/agentws
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - name: Allow the user namespaces that the agent's tests need
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the keys with which the test cluster's Debian image is checked
        run: sudo apt-get update && sudo apt-get install -y debian-archive-keyring
      # The test cluster and the Docker tests need root.
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run

  ports:
    name: Build and smoke test on ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: windows-2025, program: agentws.exe}
          - {system: macos-15, program: agentws}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo build --locked
      - run: python tests/clients/smoke.py target/debug/${{ matrix.program }}

  kind:
    name: Official clients on kind
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      # No other job runs the build that is published.
      AGENTWS_KIND_PROFILE: dist
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: manifests/kind/up
      - name: Run the clients and the conformance suite
        run: |
          AGENTWS_TOKEN=$(manifests/kind/up token official-clients)
          export AGENTWS_TOKEN AGENTWS_URL=http://localhost:8080/mcp
          AGENTWS_E2E_ISSUER_CA=~/.cache/agentws/kind/issuer-ca.crt tests/clients/run
      - name: Run the Tiltfile
        run: |
          source tests/lib/tools.sh
          ensure_tools tilt
          TILT_DISABLE_ANALYTICS=1 tilt ci --port 0
      - name: Show what went wrong
        if: failure()
        run: |
          kubectl get pods,agentws,events --all-namespaces
          kubectl logs --namespace agentws --selector app.kubernetes.io/component --prefix --tail 200
