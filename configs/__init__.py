"""The bundled gin files."""
