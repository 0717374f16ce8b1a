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

# Before 2.44, git takes no notice when ssh-keygen fails on a tag, and makes it unsigned.
if [ "${1-} ${2-}" = "-Y sign" ]; then
    for text; do :; done
    read -r kind _ <"$text"
    case "$kind $(git version)" in
    "object git version 2.3"[4-9].* | "object git version 2.4"[0-3].*) kill $PPID ;;
    esac
fi
exit $status
