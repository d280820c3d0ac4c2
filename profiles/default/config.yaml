cores: all
keep-going: true
scheduler: greedy
# A key holds all that matters to an artifact, so one that exists is never out of date.
rerun-triggers: [mtime]
# An artifact appears in one rename, so a manifest that exists is complete.
ignore-incomplete: true
# The workflow takes a lock of its own, which a kill -9 cannot leave behind.
nolock: true
quiet: [host, reason]
