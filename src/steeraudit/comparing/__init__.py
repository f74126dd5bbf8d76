"""Compare: several steers on the same test pairs and one prefill, each audited as it would be alone."""
