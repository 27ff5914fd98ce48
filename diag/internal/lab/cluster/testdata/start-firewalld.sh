# Starts firewalld on a node, and the message bus that it needs.
sed '/<user>/d; s|>system.d<|>/usr/share/dbus-1/system.d<|' /usr/share/dbus-1/system.conf >/run/dbus/system.conf
dbus-daemon --config-file=/run/dbus/system.conf --fork --nopidfile --print-pid >/run/dbus.pid
firewalld --nofork --nopid --log-target=console >/var/log/firewalld 2>&1 &
echo $! >/run/firewalld.pid
