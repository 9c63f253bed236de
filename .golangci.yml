version: "2"
run:
  build-tags: [containers, gpu, kubernetes, vm]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, misspell, modernize, nilerr, revive, unconvert, unparam]
  exclusions:
    # Prints to the terminal, and Close of files that were only read.
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
