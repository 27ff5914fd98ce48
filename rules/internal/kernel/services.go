package kernel

import "strconv"

// servicePorts are the names that tools print when they are not told -n. The
// host's own /etc/services is not in the input; these are the same everywhere,
// unlike http-alt, which is 8080 on Debian and 8008 on Red Hat.
var servicePorts = map[string]uint16{
	"ftp-data": 20, "ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "domain": 53, "bootps": 67, "bootpc": 68,
	"tftp": 69, "http": 80, "www": 80, "kerberos": 88, "pop3": 110, "sunrpc": 111, "auth": 113, "ntp": 123,
	"epmap": 135, "loc-srv": 135, "netbios-ns": 137, "netbios-dgm": 138, "netbios-ssn": 139, "imap": 143, "imap2": 143,
	"snmp": 161, "snmp-trap": 162, "snmptrap": 162, "bgp": 179, "ldap": 389, "https": 443, "microsoft-ds": 445,
	"submissions": 465, "urd": 465, "smtps": 465, "isakmp": 500, "dhcpv6-client": 546, "dhcpv6-server": 547,
	"submission": 587, "ipp": 631, "ldaps": 636, "domain-s": 853, "rsync": 873, "imaps": 993, "pop3s": 995,
	"socks": 1080, "openvpn": 1194, "ms-sql-s": 1433, "l2tp": 1701, "l2f": 1701, "pptp": 1723, "ssdp": 1900,
	"nfs": 2049, "docker": 2375, "docker-s": 2376, "etcd-client": 2379, "etcd-server": 2380, "hbci": 3000,
	"squid": 3128, "iscsi-target": 3260, "mysql": 3306, "ms-wbt-server": 3389, "ipsec-nat-t": 4500, "vxlan": 4789,
	"sip": 5060, "mdns": 5353, "postgresql": 5432, "postgres": 5432, "amqp": 5672, "x11": 6000, "redis": 6379,
	"sun-sr-https": 6443, "irdmi": 8000, "webcache": 8080, "tproxy": 8081, "pcsync-https": 8443, "otv": 8472,
	"ddi-tcp-1": 8888, "cslistener": 9000, "websm": 9090, "jetdirect": 9100, "wap-wsp": 9200, "git": 9418,
	"webmin": 10000, "ndmp": 10000, "zabbix-agent": 10050, "zabbix-trapper": 10051, "memcache": 11211,
}

// ServicePort reads a port's number or its well-known name.
func ServicePort(text string) (uint16, bool) {
	if n, err := strconv.ParseUint(text, 10, 16); err == nil {
		return uint16(n), true
	}
	port, known := servicePorts[text]
	return port, known
}
