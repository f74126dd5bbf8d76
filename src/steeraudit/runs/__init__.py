"""Planning and conducting an audit."""
