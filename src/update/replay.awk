# Turns the install script into the part of an update script that brings every
# function, procedure, view and comment up to date.  Replacing them in place keeps
# the grants on them and the users' objects that depend on them.
#
# A statement starts in the first column, outside any $$ quotes.
!quoted && /^(ALTER|COMMENT|CREATE|DO|DROP|GRANT|INSERT|REVOKE|SELECT pg_catalog\.pg_extension|SET LOCAL|\\echo) ?/ {
	keep = sub(/^CREATE (FUNCTION|PROCEDURE|VIEW) /, "CREATE OR REPLACE " $2 " ") || /^COMMENT/
}
keep { print }
gsub(/\$\$/, "&") % 2 { quoted = !quoted }
