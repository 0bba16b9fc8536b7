# shellcheck shell=bash
# buildah runs the program of that name with all its state in the caller's temporary folder, $stage.
# shellcheck disable=SC2154
buildah() {
  # It would leave a lock in /etc/cni and, as root, a cache in /var/lib.
  local private=(env)
  printf '[network]\nnetwork_config_dir = "%s"\n' "$stage/network" >"$stage/containers.conf"
  [ "$(id -u)" != 0 ] || private=(unshare --mount sh -c 'mount -t tmpfs tmpfs /var/lib && exec "$@"' sh)
  TMPDIR=$stage CONTAINERS_CONF=$stage/containers.conf \
    "${private[@]}" buildah --storage-driver=vfs --root="$stage/images" --runroot="$stage/run" "$@"
}
