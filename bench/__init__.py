"""The copy-versus-view benchmark behind ``interop-bench``."""
