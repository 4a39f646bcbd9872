#!/bin/sh
# Starts the bundled program that has this link's name, with the bundle's own libraries.
PATH=${PATH:-/usr/local/bin:/usr/bin:/bin}
bundle=$(dirname "$(dirname "$(readlink -f "$0")")")
LD_LIBRARY_PATH=$bundle/lib/system${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PATH LD_LIBRARY_PATH

# NVIDIA's libraries are the host's: on its library path, in its toolkit, or in PyTorch's wheels.
has_cuda() {
  for module in "$bundle"/lib/trainbench/*.so; do
    ldd "$module" 2>/dev/null | grep -q 'not found' || return 0
  done
  return 1
}
has_cuda || LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/usr/local/cuda/lib64
if ! has_cuda; then
  wheels=$("${PYTHON:-python3}" -c '
import glob, nvidia
print(":".join(lib for folder in nvidia.__path__ for lib in glob.glob(folder + "/*/lib")))' 2>/dev/null)
  LD_LIBRARY_PATH=$LD_LIBRARY_PATH${wheels:+:$wheels}
fi

export OPAL_PREFIX="$bundle" OPAL_BINDIR="$bundle/bin" OPAL_SYSCONFDIR="$bundle/etc"
export OPAL_PKGLIBDIR="$bundle/lib/openmpi" OPAL_PKGDATADIR="$bundle/share/openmpi"
export PMIX_MCA_mca_base_component_path="$bundle/lib/pmix"
# Without ssh, Open MPI refuses to start even on one host.
command -v ssh >/dev/null || export OMPI_MCA_plm_rsh_agent=/bin/false
exec "$bundle/libexec/${0##*/}" "$@"
