#!/bin/sh
# Furnishes new network and mount namespaces, and then runs its arguments there.
ip link set lo up
for address in 203.0.113.99 10.0.0.1 169.254.7.7; do
    ip address add "$address" dev lo
done
# Servers can listen at these too, but they are reached from another address, as if they were another machine's.
ip route add local 203.0.113.0/28 dev lo src 10.0.0.1
echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start

# This also hides the sockets of the host's own resolvers.
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -m 755 /run/mocks /run/sshd /run/rust
cat > /run/hosts << 'EOF'
127.0.0.1 localhost inner.test
::1 localhost six.test
203.0.113.1 good.test a.good.test mixed.test
203.0.113.2 other.test notgood.test
203.0.113.99 own.test
10.0.0.1 lan.test mixed.test
169.254.7.7 link.test
EOF
echo 'nameserver 127.0.0.1' > /run/resolv.conf
printf 'passwd: files\ngroup: files\nhosts: files dns\n' > /run/nsswitch.conf
echo 'multi on' > /run/host.conf
for file in hosts host.conf resolv.conf nsswitch.conf; do
    [ ! -e "/etc/$file" ] || mount --bind "/run/$file" "/etc/$file"
done
# The toolchain may lie in a home that the tests' other user cannot enter.
[ ! -x "$(dirname "${CARGO:-.}")/rustc" ] || mount --bind -o ro "$(dirname "$CARGO")/.." /run/rust

cd /run/mocks || exit
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
# shellcheck disable=SC2086
{
    openssl req -x509 $key -keyout ca.key -out ca.pem -subj /CN=mocks -addext keyUsage=keyCertSign
    openssl req -x509 $key -keyout server.key -out server.pem -subj /CN=good.test -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext 'subjectAltName=DNS:good.test,DNS:*.good.test,DNS:far.test'
} 2> log || cat log >&2
chmod a+r ca.pem /run/hosts /run/*.conf
exec "$@"
