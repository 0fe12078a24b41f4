# The backbone's own levels, with nothing passed between them.
name: none
