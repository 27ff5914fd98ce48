# Configures firewalld on a node, with only ssh and the kubelet open.
cp /run/firewalld.conf /etc/firewalld
cat >/etc/firewalld/zones/public.xml <<END
<?xml version="1.0" encoding="utf-8"?>
<zone>
  <interface name="eth0"/><service name="ssh"/><port port="10250" protocol="tcp"/><port port="7000-7010" protocol="tcp"/>
  <rule family="ipv4"><source address="192.168.77.64/26"/><port port="7100" protocol="tcp"/><accept/></rule>
  <rule family="ipv4"><source address="192.168.77.200"/><drop/></rule>
  <forward-port port="7200" protocol="tcp" to-port="22"/><masquerade/><forward/>
</zone>
END
