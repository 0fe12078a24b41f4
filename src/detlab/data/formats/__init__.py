"""One reader per dataset format; `registry` names them."""
