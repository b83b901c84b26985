name: gpufleet plan
description: Says which CUDA targets and PTX to build for a GPU fleet. Fails if a node would be left out.
inputs:
  format:
    description: The syntax of the output, such as cmake, torch or nvcc.
    default: github-matrix
  toolkit:
    description: The CUDA toolkit that you have, such as 12.8, or auto to ask nvcc. By default, the plan chooses.
  build:
    description: The name of the build, if the plan has several.
  flags:
    description: More flags of `gpufleet targets`, one on each line, such as --features=arch.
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
outputs:
  value:
    description: The plan in that format.
    value: ${{ steps.plan.outputs.value }}
runs:
  using: composite
  steps:
    - id: plan
      shell: bash
      # The inputs go through variables, so that no shell reads them as code.
      env:
        INPUT_FORMAT: ${{ inputs.format }}
        INPUT_TOOLKIT: ${{ inputs.toolkit }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_SERVER: ${{ inputs.server }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_INVENTORY: ${{ inputs.inventory }}
        INPUT_SELECTOR: ${{ inputs.selector }}
        INPUT_PACKAGE: ${{ inputs.package }}
      run: bash "$GITHUB_ACTION_PATH/run.sh"
