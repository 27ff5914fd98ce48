<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="kubectl-nodeport" tests="6" failures="3" errors="2">
  <testsuite name="kubectl-nodeport" tests="6" failures="3" errors="2" skipped="0" time="0">
    <testcase classname="check" name="verdict" time="0">
      <failure message="Some connections to default/web fail: worker-1 and worker-2 drop connections that another node passes on." type="failed"><![CDATA[✗ Some connections to default/web fail: worker-1 and worker-2 drop connections
  that another node passes on.
  Fix, as root on worker-1 and worker-2 (works in simulation):
    iptables-nft -A FORWARD -d 10.244.0.0/16 -m comment --comment 'let the  pod network through' -j ACCEPT
  Opens: Forwarding to all pods.]]></failure>
    </testcase>
    <testcase classname="ports" name="default/web 8080:31118/TCP" time="0">
      <failure message="worker-1 and worker-2 drop connections that another node passes on" type="failed"><![CDATA[default/web 8080:31118/TCP  externalTrafficPolicy Cluster
  entry node                from outside     from the node    from a pod
  cp-0                      ✗ times out      ✗ times out      ✗ times out
  worker-1 and worker-2 ●   ◐ 50% time out   ◐ 50% time out   ✗ times out
  ↳ cluster IP              -                ◐ 50% time out   ◐ 50% time out
  ● runs a backend   ↳ differs from the node port]]></failure>
    </testcase>
    <testcase classname="ports" name="shop/dns hostPort 53/UDP" time="0">
      <error message="the legacy rules of cp-0 are missing" type="undecided"><![CDATA[shop/dns hostPort 53/UDP
  entry node   from outside   from the node   from a pod
  cp-0         ? unknown      ✓ works         ✓ works]]></error>
    </testcase>
    <testcase classname="ports" name="shop/cart 80:30080/TCP" time="0"></testcase>
    <testcase classname="findings.forward-drop" name="worker-1 and worker-2 drop connections that another node passes on" time="0">
      <failure message="worker-1 and worker-2 drop connections that another node passes on" type="failed"><![CDATA[error[forward-drop]: worker-1 and worker-2 drop connections that another node
  passes on
  path     client → cp-0:31118 → DNAT 10.244.1.3:8080 → VXLAN → worker-1
           ✗ filter FORWARD
  affects  default/web

  nodes/worker-1/iptables-nft-save.txt:71 │ :FORWARD DROP [0:0]
  nodes/worker-2/iptables-nft-save.txt:71 │ :FORWARD DROP [0:0]

  Docker set this policy. flannel's accept rules are in `iptables-legacy`, where
  they cannot override it.

  Fix, as root on worker-1 and worker-2:
    iptables-nft -A FORWARD -d 10.244.0.0/16 -m comment --comment 'let the  pod network through' -j ACCEPT
  ✓ In simulation, this fix removes the failure.
  Opens: Forwarding to all pods.
  To keep the fix: Run `netfilter-persistent save`.
  To undo the fix, as root on worker-1 and worker-2:
    iptables-nft -D FORWARD -d 10.244.0.0/16 -m comment --comment 'let the  pod network through' -j ACCEPT]]></failure>
    </testcase>
    <testcase classname="findings.incomplete-input" name="the legacy rules of cp-0 are missing" time="0">
      <error message="the legacy rules of cp-0 are missing" type="undecided"><![CDATA[warning[incomplete-input]: the legacy rules of cp-0 are missing
  affects  shop/dns

  Missing:
    cp-0   legacy

  To find out, as root on cp-0:
    iptables-legacy-save
  To find out:
    kubectl get services -A -o json]]></error>
    </testcase>
    <system-out>Read 1 dump of 1 node, with 73 rules (1 not fully understood).&#xA;Assumed: The outside client is 192.168.1.254. (-v shows 1 more assumption)&#xA;Not checked: firewalls outside the nodes, such as cloud security groups.&#xA;&#xA;✗ Some connections fail: 1 error and 1 warning (33 connections simulated).</system-out>
  </testsuite>
</testsuites>
