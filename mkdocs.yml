site_name: probreg
theme: readthedocs
nav:
  - index.md
  - variance-models.md
  - comparing.md
  - calibration.md
  - arviz.md
  - inputs.md
  - saving.md
  - large-data.md
  - scikit-learn.md
  - from-statsmodels-or-r.md
  - troubleshooting.md
  - mathematics.md
  - coverage.md
  - speed.md
  - architecture.md
  - api.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            filters: ["!^_"]
