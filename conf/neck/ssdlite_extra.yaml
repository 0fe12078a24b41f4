# The backbone's own levels and a chain of separable, coarser ones, as in SSDLite (Sandler et al., 2018).
name: ssdlite_extra
