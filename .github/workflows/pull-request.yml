name: Pull request leaks

on: pull_request

permissions:
  contents: read

concurrency:
  group: schedleak-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    outputs:
      reported: ${{ steps.summary.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install schedleak
        run: python -m pip install .
      - name: Restore the nightly history
        uses: actions/cache/restore@v4
        with:
          path: out/history
          key: schedleak-history-
          restore-keys: schedleak-history-
      - name: Measure and gate
        run: schedleak nightly --history out/history --out out/pull-request --no-record
      - name: Show the summary
        id: summary
        if: ${{ !cancelled() && hashFiles('out/pull-request/summary.md') != '' }}
        run: cat out/pull-request/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: schedleak-pull-request
          path: out/pull-request
          overwrite: true

  # A job of its own, so that the pull request's code never runs beside a token that can write.
  # A fork gets no such token, and has only the step summary.
  comment:
    needs: gate
    if: >-
      !cancelled() && needs.gate.outputs.reported == 'true'
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: schedleak-pull-request
      # Every workflow comments as the same user, so this one knows its own comment by the first line.
      - name: Post the summary
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          MARKER: "<!-- schedleak: ${{ github.workflow }} -->"
        shell: bash
        run: |
          { printf '%s\n\n' "$MARKER"; cat summary.md; } > comment.md
          comments="repos/$GH_REPO/issues/$NUMBER/comments"
          id=$(gh api --paginate "$comments" --jq '.[] | [.id, .user.login, .body[:300]] | @tsv' |
            awk -F '\t' '$2 == "github-actions[bot]" && index($3, ENVIRON["MARKER"]) == 1 { id = $1 } END { print id }')
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "$comments" --field body=@comment.md
          fi
