# For `snakemake --sdm conda`. subforest brings its own dependencies.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      # Snakemake copies this file to .snakemake/conda/, two folders below the project.
      - -e ../..[pipeline]
