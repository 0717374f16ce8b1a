# Stands in for git's signing program, to tell stockade when that fails.
# shellcheck shell=sh disable=SC2154 # stockade sets program, keys and failures above these lines.

# GnuPG needs to write its folder, in which a setting can name a program. So it gets a copy.
if [ -n "$keys" ] && [ -z "${GNUPGHOME-}" ] && ls "$keys" >/dev/null 2>&1; then
    GNUPGHOME=$(mktemp -d "${TMPDIR:-/tmp}/gXXX") || exit
    export GNUPGHOME
    trap 'rm -rf "$GNUPGHOME"' EXIT
    for entry in "$keys"/*; do
        case ${entry##*/} in
        S.* | *.lock | openpgp-revocs.d) ;;
        private-keys-v1.d | secring.gpg) ln -s "$entry" "$GNUPGHOME" ;;
        *) cp -RL "$entry" "$GNUPGHOME" 2>/dev/null ;;
        esac
    done
    rm -f "$GNUPGHOME"/public-keys.d/*.lock
fi

"$program" "$@" && exit
status=$?
case " $* " in
*" -bsau "* | *" -Y sign "*) echo >>"$failures" ;;
esac
exit $status
