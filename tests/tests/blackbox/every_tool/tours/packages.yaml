# apt, pip and Gradle are stood in for by scripts that say what they were asked. npm is real.
- then: |
    mkdir -p greeter ~/.local/bin
    echo '{"name": "greeter", "version": "1.0.0", "bin": {"greet": "greet.js"}}' > greeter/package.json
    printf '#!/usr/bin/env node\nconsole.log("greeter 1.0.0")\n' > greeter/greet.js
    for name in apt-get python3; do
      printf '#!/bin/sh\necho "$*"\n' > ~/.local/bin/$name && chmod +x ~/.local/bin/$name
    done
    echo 'echo "$2"' > gradlew
- {package_install: {manager: npm, packages: [./greeter]}, then: test -e ~/.local/bin/greet}
- {package_which: {command: greet}, says: greeter 1.0.0}
- {package_remove: {manager: npm, packages: [greeter]}, then: test ! -e ~/.local/bin/greet}
- {npm_init: {}, then: test -f package.json}
- {install_node_packages: {packages: [./greeter]}, then: rm node_modules/greeter}
- {install_project_dependencies: {package_manager: npm}, then: rm node_modules/greeter}
- npm_install: {}
  then: |
    test -e node_modules/greeter
    echo '{"scripts": {"test": "greet", "hello": "echo hello there"}}' > package.json
- {npm_test: {}, says: greeter 1.0.0}
- {npm_run: {args: [hello]}, says: 'hello there\n"'}
- {install_python_packages: {packages: [greeter]}, says: pip install}
- {install_apt_packages: {packages: [jq]}, says: recommends jq}
- {gradle_assemble_debug: {}, says: '"stdout":"assembleDebug'}
- {gradle_install_debug: {}, says: '"stdout":"installDebug'}
