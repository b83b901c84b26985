name: gpufleet check
description: Fails if built files, an environment or an image would not run on some node of a GPU fleet.
inputs:
  paths:
    description: Files, folders, environments or images (docker://NAME), one on each line.
    required: true
  flags:
    description: More flags of `gpufleet check`, one on each line, such as --exclude=CMakeFiles.
  server:
    description: The URL of the gpufleet server. By default, the variable GPUFLEET_SERVER.
  token:
    description: A token with the role read. By default, the variable GPUFLEET_TOKEN.
  inventory:
    description: A file that lists the fleet, in place of a server. By default, the variable GPUFLEET_INVENTORY.
  selector:
    description: Only the nodes that match, such as pool=train.
  package:
    description: What pip installs first, such as the path of a wheel. By default, gpufleet must be on PATH.
runs:
  using: composite
  steps:
    - shell: bash
      # The inputs go through variables, so that no shell reads them as code.
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_INVENTORY: ${{ inputs.inventory }}
        INPUT_SELECTOR: ${{ inputs.selector }}
        INPUT_PACKAGE: ${{ inputs.package }}
      run: bash "$GITHUB_ACTION_PATH/run.sh"
