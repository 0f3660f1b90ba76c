# For .gitlab-ci.yml. Copy probe-comment to ci/, and set the masked variable PROBE_COMMENT_TOKEN
# to a project access token with the scope "api". The job's own token cannot write comments.

.probe:
  parallel:
    matrix:
      - PROBE_PLATFORM: [alps, lumi]
  # A runner on each machine, with probe on its PATH and the platform's name as its tag.
  tags: [$PROBE_PLATFORM]
  before_script:
    - make
  artifacts:
    when: always
    paths: [reports/, tolerances/*.proposed/]
    reports:
      junit: reports/*/junit.xml

merge-request:
  extends: .probe
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - probe suite --tag quick --no-history
  # This runs after a failure too, and does not change the job's status.
  after_script:
    - ci/probe-comment

nightly:
  extends: .probe
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - probe suite --tag nightly --history "$HOME/probe-history/$CI_PROJECT_PATH_SLUG"
