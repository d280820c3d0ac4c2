usage:
  mandatory-flags:
    desc: A study of your own replaces the default one.
    flags: --configfile config/config.yaml
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
