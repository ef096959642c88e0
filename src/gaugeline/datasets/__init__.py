"""From users' files to stored versions of cases."""
