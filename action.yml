# docs/nightly.md is the manual. Inputs reach the shell only as variables, and are never pasted into a script.
name: schedleak
description: Check a scheduler for memory leaks, in a pull request or every night.

inputs:
  mode:
    description: >-
      `compare` measures a base and a head revision. `hunt` searches the head for leaks. `nightly` runs a suite and
      judges it against earlier nights. `comment` only posts the summary that an earlier job made.
    default: compare
  package:
    description: For `compare` and `hunt`, the folder of the scheduler's main package.
    default: .
  workload:
    description: For `compare`, a built-in workload's name or a workload file.
    default: steady-churn
  base:
    description: >-
      For `compare`, the revision before the change. If empty, the pull request's base, and on other events the
      parent of `head`.
    default: ""
  head:
    description: For `compare` and `hunt`, the revision with the change.
    default: HEAD
  arguments:
    description: >-
      More options for the mode's command. They are split at spaces and line ends, and quotes
      keep words together. Nothing in them is expanded.
    default: ""
  allow:
    description: >-
      For `compare` and `hunt`, the holders to excuse, one on each line: a path as a report prints it, or a name from the
      catalogue. A nightly suite has its own `allow`.
    default: ""
  name:
    description: >-
      Tells this check's comment, artefacts and history from other checks'. If empty, the workload or the mode.
    default: ""
  comment:
    description: Whether to keep one comment with the summary on the pull request, `true` or `false`.
    default: "true"
  history:
    description: For `nightly`, the folder into which earlier nights are restored.
    default: out/history
  accept:
    description: For `nightly`, a failed night to accept as the baseline before measuring, by its name or as `last`.
    default: ""
  first-night:
    description: For `nightly`, `true` starts a new history if there is none to restore.
    default: "false"
  history-from-run:
    description: >-
      For `nightly`, the ID of an earlier workflow run, whose copy of the history brings back lost nights. It needs
      the permission `actions: read`.
    default: ""

outputs:
  exit-code:
    description: schedleak's exit code. Any but 0 also fails the step.
    value: ${{ steps.measure.outputs.exit-code }}
  report:
    description: The folder that holds `report.md`, `summary.md` and `results.json`.
    value: ${{ steps.settings.outputs.report }}

runs:
  using: composite
  steps:
    - name: Read the inputs
      id: settings
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
        NAME: ${{ inputs.name || (inputs.mode == 'nightly' && 'nightly') || (inputs.mode == 'hunt' && 'hunt') || inputs.workload }}
        COMMENT: ${{ inputs.comment }}
        ALLOW: ${{ inputs.allow }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
      run: |
        refuse() { echo "::error::$1"; exit 2; }
        [[ $MODE =~ ^(compare|hunt|nightly|comment)$ ]] || refuse "mode must be compare, hunt, nightly or comment."
        [[ $COMMENT =~ ^(true|false)$ ]] || refuse "comment must be true or false."
        [[ $MODE != nightly || -z $ALLOW ]] || refuse "allow is for compare and hunt. For nightly, put allow in the suite."
        if [[ $MODE != comment && $GITHUB_EVENT_NAME == pull_request_target ]]; then
          refuse "Use pull_request. On pull_request_target, a fork's code would run with your token and caches."
        fi
        # A fork's token cannot write, so its pull request has only the step summary.
        [[ $PULL_REQUEST && $HEAD_REPOSITORY == "$GITHUB_REPOSITORY" ]] || COMMENT=false
        records=false
        [[ $MODE != nightly || $PULL_REQUEST ]] || records=true
        {
          echo "name=${NAME//[^A-Za-z0-9._-]/_}"
          echo "comments=$COMMENT"
          echo "records=$records"
          echo "report=$(mktemp -d "$RUNNER_TEMP/schedleak-report.XXXXXX")"
          # Another Go compiles everything again, so it needs a cache of its own.
          echo "go=$(GOTOOLCHAIN=local go env GOVERSION 2>/dev/null | tr -cd 'a-z0-9.')"
        } >> "$GITHUB_OUTPUT"

    - name: Find the base and the head
      id: revisions
      if: inputs.mode == 'compare'
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        PULL_REQUEST_BASE: ${{ github.event.pull_request.base.sha }}
      run: |
        refuse() { echo "::error::$1"; exit 2; }
        commit() { git -C "$PACKAGE" rev-parse --quiet --verify --end-of-options "$1^{commit}"; }
        head=$(commit "$HEAD") || refuse "The head was not found. Run actions/checkout first, and check package and head."
        if [[ $BASE ]]; then
          base=$(commit "$BASE") || refuse "The base is not in the checkout. Give actions/checkout fetch-depth: 0."
        elif [[ $PULL_REQUEST_BASE && $head != "$GITHUB_SHA" ]]; then
          # The branch itself is checked out, and lacks whatever the base has gained since it began.
          base=$(git -C "$PACKAGE" merge-base "$PULL_REQUEST_BASE" "$head") ||
            refuse "The pull request's base is not in the checkout. Give actions/checkout fetch-depth: 0."
        else
          # GitHub checks a pull request out as a merge, whose first parent is the base.
          base=$(commit "$head^1") || refuse "The base is not in the checkout. Give actions/checkout fetch-depth: 2."
        fi
        printf 'base=%s\nhead=%s\n' "$base" "$head" >> "$GITHUB_OUTPUT"

    # It must update the environment: on a self-hosted runner, this Python needs LD_LIBRARY_PATH to start.
    - name: Get Python
      id: python
      if: inputs.mode != 'comment'
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"

    - name: Install schedleak
      if: inputs.mode != 'comment'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/schedleak"
        "$RUNNER_TEMP/schedleak/bin/python" -m pip install --quiet "${GITHUB_ACTION_PATH}[kube]"

    # The binaries of go: targets are left out: the next revision needs others.
    - name: Restore the downloads and Go's caches
      id: programs
      if: inputs.mode != 'comment'
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ runner.temp }}/schedleak-cache/*
          !${{ runner.temp }}/schedleak-cache/own
          ${{ runner.temp }}/schedleak-go
        key: schedleak-programs-${{ runner.os }}-${{ runner.arch }}-${{ steps.settings.outputs.go }}-${{ hashFiles('**/go.sum') }}-${{ steps.settings.outputs.name }}
        restore-keys: |
          schedleak-programs-${{ runner.os }}-${{ runner.arch }}-${{ steps.settings.outputs.go }}-${{ hashFiles('**/go.sum') }}-
          schedleak-programs-${{ runner.os }}-${{ runner.arch }}-${{ steps.settings.outputs.go }}-

    # Before the cache, whose copy of a night is the later one, and may have been accepted since.
    - name: Fetch an earlier run's history
      id: copy
      if: inputs.mode == 'nightly' && inputs.history-from-run != ''
      uses: actions/download-artifact@v7
      with:
        name: schedleak-${{ steps.settings.outputs.name }}-history
        path: ${{ inputs.history }}
        run-id: ${{ inputs.history-from-run }}
        github-token: ${{ github.token }}

    # No name has a colon, so one name's keys never begin with another's.
    - name: Restore the history
      id: history
      if: inputs.mode == 'nightly'
      uses: actions/cache/restore@v5
      with:
        path: ${{ inputs.history }}
        key: schedleak-history-${{ steps.settings.outputs.name }}:${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: "schedleak-history-${{ steps.settings.outputs.name }}:"

    # The restore step succeeds even when the cache service fails. Going on would save a history of one
    # night, which later runs would restore in place of the real one.
    - name: Insist on the history
      id: restored
      if: steps.settings.outputs.records == 'true'
      shell: bash
      env:
        MATCHED_KEY: ${{ steps.history.outputs.cache-matched-key }}
        COPY: ${{ steps.copy.outcome }}
        FIRST_NIGHT: ${{ inputs.first-night }}
      run: |
        if [[ -z $MATCHED_KEY && $COPY != success && $FIRST_NIGHT != true ]]; then
          echo "::error::No history was restored. If the cache service failed, run this again." \
            "If the cache is gone, set history-from-run to the ID of the last run that had it." \
            "To start a history, run it once with first-night: true."
          exit 1
        fi

    # This step succeeds whatever schedleak finds, so that the caches are saved and the summary is shown.
    - name: Measure
      id: measure
      if: inputs.mode != 'comment'
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
        WORKLOAD: ${{ inputs.workload }}
        BEFORE: go:${{ inputs.package }}@${{ steps.revisions.outputs.base }}
        AFTER: go:${{ inputs.package }}@${{ steps.revisions.outputs.head }}
        HUNTED: go:${{ inputs.package }}@${{ inputs.head }}
        ARGUMENTS: ${{ inputs.arguments }}
        ALLOW: ${{ inputs.allow }}
        HISTORY: ${{ inputs.history }}
        ACCEPT: ${{ inputs.accept }}
        RECORDS: ${{ steps.settings.outputs.records }}
        REPORT: ${{ steps.settings.outputs.report }}
        SCHEDLEAK_CACHE: ${{ runner.temp }}/schedleak-cache
        GOCACHE: ${{ runner.temp }}/schedleak-go/build
        GOMODCACHE: ${{ runner.temp }}/schedleak-go/modules
      run: |
        schedleak=$RUNNER_TEMP/schedleak/bin/schedleak
        measure() {
          # xargs splits words and removes quotes, and expands nothing.
          xargs -r printf '%s\0' <<< "$ARGUMENTS" > "$RUNNER_TEMP/schedleak-arguments" || return 2
          mapfile -d '' arguments < "$RUNNER_TEMP/schedleak-arguments"
          while read -r path; do
            [[ -z $path ]] || arguments+=("--allow=$path")
          done <<< "$ALLOW"
          if [[ $MODE == hunt ]]; then
            arguments+=("--target=$HUNTED")
          elif [[ $MODE == compare ]]; then
            arguments+=("--workload=$WORKLOAD" "--before=$BEFORE" "--after=$AFTER")
          elif [[ $RECORDS == true ]]; then
            [[ -z $ACCEPT ]] || "$schedleak" nightly "--history=$HISTORY" "--accept=$ACCEPT" || return
            arguments+=("--history=$HISTORY")
          else
            arguments+=("--history=$HISTORY" --no-record)
          fi
          "$schedleak" "$MODE" "${arguments[@]}" "--out=$REPORT"
        }
        code=0
        measure || code=$?
        if [[ -f $REPORT/results.json ]]; then
          "$schedleak" report "$REPORT" --format summary
        else
          # Without this, the comment would go on showing an earlier commit's verdict.
          printf '# schedleak report\n\nNothing was measured: schedleak stopped with exit code %s. The log says why.\n' \
            "$code" > "$REPORT/summary.md"
        fi
        cat "$REPORT/summary.md" >> "$GITHUB_STEP_SUMMARY"
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        # A cache is saved once for each key, so a build that broke off must not be the one to save it.
        [[ $code != [013] || ! -d $SCHEDLEAK_CACHE ]] || echo "built=true" >> "$GITHUB_OUTPUT"

    - name: Save the history
      if: always() && steps.restored.outcome == 'success'
      uses: actions/cache/save@v5
      with:
        path: ${{ inputs.history }}
        key: ${{ steps.history.outputs.cache-primary-key }}

    - name: Keep a copy of the history
      if: always() && steps.restored.outcome == 'success'
      uses: actions/upload-artifact@v6
      with:
        name: schedleak-${{ steps.settings.outputs.name }}-history
        path: ${{ inputs.history }}
        overwrite: true

    - name: Save the downloads and Go's caches
      if: steps.measure.outputs.built == 'true' && steps.programs.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ runner.temp }}/schedleak-cache/*
          !${{ runner.temp }}/schedleak-cache/own
          ${{ runner.temp }}/schedleak-go
        key: ${{ steps.programs.outputs.cache-primary-key }}

    - name: Keep the report
      if: inputs.mode != 'comment'
      uses: actions/upload-artifact@v6
      with:
        name: schedleak-${{ steps.settings.outputs.name }}
        path: ${{ steps.settings.outputs.report }}
        overwrite: true

    - name: Fetch an earlier job's report
      if: inputs.mode == 'comment' && steps.settings.outputs.comments == 'true'
      uses: actions/download-artifact@v7
      with:
        name: schedleak-${{ steps.settings.outputs.name }}
        path: ${{ steps.settings.outputs.report }}

    # Every workflow comments as the same user, so this check knows its own comment by the first line.
    - name: Post the summary
      if: steps.settings.outputs.comments == 'true'
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
        NUMBER: ${{ github.event.pull_request.number }}
        MODE: ${{ inputs.mode }}
        NAME: ${{ steps.settings.outputs.name }}
        REPORT: ${{ steps.settings.outputs.report }}
      run: |
        export MARKER="<!-- schedleak: ${GITHUB_WORKFLOW//[^A-Za-z0-9._ -]/_}: $NAME -->"
        body=$RUNNER_TEMP/schedleak-comment.md
        { printf '%s\n\n' "$MARKER"; cat "$REPORT/summary.md"; } > "$body"
        post() {
          comments=repos/$GH_REPO/issues/$NUMBER/comments
          id=$(gh api --paginate "$comments" --jq '.[] | [.id, .user.login, .body[:1000]] | @tsv' |
            awk -F '\t' '$2 == "github-actions[bot]" && index($3, ENVIRON["MARKER"]) == 1 { id = $1 } END { print id }') ||
            return
          if [[ $id ]]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$id" --field "body=@$body"
          else
            gh api --silent --method POST "$comments" --field "body=@$body"
          fi
        }
        if ! post; then
          echo "::warning::The summary was not posted. The job needs the permission pull-requests: write."
          [[ $MODE != comment ]] # beside a measurement, only the verdict decides whether the step fails
        fi

    - name: Pass the verdict on
      if: inputs.mode != 'comment'
      shell: bash
      env:
        CODE: ${{ steps.measure.outputs.exit-code }}
      run: exit "$CODE"
