#!/usr/bin/env bash
# Gets from Debian's packages what emulated Arm studies need, into the folder given: a toolchain
# file, KleidiAI, and two QEMUs. Only the compilers are installed; the rest is unpacked.
set -euo pipefail
mkdir -p "${1:?usage: arm-kit.sh FOLDER}"
kit=$(cd "$1" && pwd)

command -v apt-get >/dev/null || { echo "arm-kit: this needs Debian's apt-get" >&2; exit 1; }
compilers=(clang-19 lld-19 g++-aarch64-linux-gnu)
as_root=()
((EUID == 0)) || as_root=(sudo)
debian() { apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p; }
if ! dpkg -s "${compilers[@]}" >/dev/null 2>&1 || [[ -z ${DEBIAN_MIRROR:-$(debian)} ]]; then
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${compilers[@]}"
fi
mirror=${DEBIAN_MIRROR:-$(debian)}
[[ -n $mirror ]] || { echo "arm-kit: apt knows no Debian mirror; set DEBIAN_MIRROR" >&2; exit 1; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial parts
touch status
host=$(dpkg --print-architecture)
for suite in "$host trixie" "$host trixie-backports" "arm64 sid"; do
  echo "deb [arch=${suite% *} signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
    "$mirror ${suite#* } main"
done >sources.list
private_apt() {
  apt-get -qq -o Dir::State="$work" -o Dir::State::status="$work/status" -o Dir::Cache="$work" \
    -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/parts" \
    -o APT::Architectures::=arm64 -o APT::Sandbox::User="$(id -un)" "$@"
}
unpack() {
  rm -rf ./*.deb unpacked
  private_apt download "$1"
  dpkg -x ./*.deb unpacked
  version=$(dpkg-deb --show ./*.deb | tr '\t' ' ')
  echo "arm-kit: $version"
}
private_apt update

# No property of QEMU's gives SME without SME2, but version 10.0 knows no SME2 yet.
for pair in qemu-sme:trixie qemu-sme2:trixie-backports; do
  unpack "qemu-user/${pair#*:}"
  install unpacked/usr/bin/qemu-aarch64 "$kit/${pair%:*}"
done

unpack libkleidiai-dev:arm64/sid
rm -rf "$kit/kleidiai"
mkdir "$kit/kleidiai"
cp -r unpacked/usr/include/*/kai unpacked/usr/lib/*/libkleidiai.a "$kit/kleidiai"
# Older commits compile KleidiAI's files by path. They get empty ones, and the archive's code.
find "$kit/kleidiai/kai" -name '*.h' -printf '%p\0' | sed -z 's/\.h$//' |
  while IFS= read -rd '' stem; do : >"$stem.c"; : >"${stem}_asm.S"; done
touch "$kit/kleidiai/kai/kai_common_"{sme,sve}_asm.S "$kit/kleidiai/empty.c"
cat >"$kit/kleidiai/CMakeLists.txt" <<END
# $version
cmake_policy(SET CMP0079 NEW)
add_library(kleidiai STATIC empty.c)
target_include_directories(kleidiai PUBLIC \$<BUILD_INTERFACE:\${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(\${GGML_CPU_NAME} PRIVATE \${CMAKE_CURRENT_SOURCE_DIR}/libkleidiai.a)
END

# This file's content is in the key of each build, and with it these versions.
{
  dpkg-query --show --showformat '# ${Package} ${Version}\n' \
    "${compilers[@]}" 'libstdc++-*-dev-arm64-cross' libc6-dev-arm64-cross
  cat <<END
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_ASM_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -fuse-ld=lld")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-fuse-ld=lld")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-fuse-ld=lld")
END
} >toolchain
mv toolchain "$kit/aarch64.cmake"
