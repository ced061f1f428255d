"""Makes two hosts out of one machine."""

import shutil
import subprocess

# Two hosts, joined by a virtual cable. mpirun reaches the second through ./enter, not ssh.
HOSTS = """
unshare --net --uts sh -c 'hostname beta; touch ready; exec sleep 120' & other=$!
trap 'kill $other' EXIT
until [ -e ready ]; do sleep 0.05; done
printf '#!/bin/sh\\nshift; exec nsenter -t %s -n -u sh -c "$*"\\n' $other > enter
chmod +x enter
hostname alpha
ip link set lo up
ip link add near type veth peer name far netns $other
ip address add 10.0.0.1/24 dev near
ip link set near up
./enter - 'ip link set lo up; ip address add 10.0.0.2/24 dev far; ip link set far up'
export OMPI_MCA_plm_rsh_agent=$PWD/enter PRTE_MCA_plm_ssh_agent=$PWD/enter
export OMPI_MCA_btl=tcp,self OMPI_MCA_pml=ob1
"""


def find_namespace(environment):
    """The command that HOSTS runs under, or nothing if it cannot."""
    namespace = ["unshare", "--map-root-user", "--net", "--uts"]
    if shutil.which("ip", path=environment["PATH"]) and not subprocess.call([*namespace, "true"]):
        return namespace
    return None
