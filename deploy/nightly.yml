# A nightly gate for GitHub Actions. Copy it to .github/workflows/, and set these variables:
#   TRAINBENCH_IMAGE     the image that the runner and the nodes are in; nothing here starts it
#   TRAINBENCH_HOSTFILE  mpirun's host file, on the runner
#   TRAINBENCH_RESULTS   s3://BUCKET/PREFIX, which holds the history
# The runner is the first of the nodes. All have trainbench, and it also has the AWS CLI and a role.
name: Nightly throughput

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two nights on the same nodes would slow each other.
concurrency:
  group: trainbench-nightly
  cancel-in-progress: false

jobs:
  gate:
    runs-on: [self-hosted, linux]
    timeout-minutes: 330
    defaults:
      run:
        shell: bash
    env:
      # Through the environment, so that no value is read as shell text.
      IMAGE: ${{ vars.TRAINBENCH_IMAGE }}
      HOSTFILE: ${{ vars.TRAINBENCH_HOSTFILE }}
      RESULTS: ${{ vars.TRAINBENCH_RESULTS }}
    steps:
      - name: Check the machine
        run: trainbench doctor --device cuda

      - name: Measure and judge
        run: |
          trainbench suite p3-nightly --image "$IMAGE" --hostfile "$HOSTFILE" --upload "$RESULTS" \
            --output "$RUNNER_TEMP/night" \
            --report "$RUNNER_TEMP/summary.md" --report "$RUNNER_TEMP/junit.xml"

      - name: Show the verdict
        if: always()
        run: |
          if [[ -e $RUNNER_TEMP/summary.md ]]; then
            cat "$RUNNER_TEMP/summary.md" >>"$GITHUB_STEP_SUMMARY"
          fi

      - name: Keep the records, logs and reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: night-${{ github.run_attempt }}
          path: |
            ${{ runner.temp }}/night
            ${{ runner.temp }}/junit.xml
