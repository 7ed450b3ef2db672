# micromamba create --file environment.yml, from the root of a clone.
name: kernellab
channels:
  - conda-forge
dependencies:
  - python=3.11
  - cuda-version=13.2
  - cupy>=14
  - pytorch
  - llvmlite>=0.50
  - numpy>=2.1.2
  - ml_dtypes
  - scipy
  - pandas
  - matplotlib-base
  - jupyterlab>=4.4,<5
  - ipywidgets
  - nbmake
  - pip
  - pip:
      - cuda-toolkit==13.2.*  # the lab takes NVRTC and its headers from wheels; this matches them to CuPy's
      - --editable .
