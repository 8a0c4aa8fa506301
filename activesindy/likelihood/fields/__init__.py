"""The likelihood of snapshots of fields, in weak form."""
