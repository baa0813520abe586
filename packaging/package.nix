{
  src,
  withRocm ? false, # Vulkan needs only the system's driver; ROCm is a large download
  lib,
  stdenv,
  addDriverRunpath,
  writeShellScript,
  cmake,
  makeBinaryWrapper,
  ninja,
  pkg-config,
  llvmPackages_22,
  shaderc,
  curl,
  jansson,
  libedit,
  libmicrohttpd,
  nettle,
  pcre2,
  utf8proc,
  zlib,
  vulkan-headers,
  vulkan-loader,
  rocmPackages,
}:

let
  # The wrapped compiler adds flags that are for the host, not for GPUs.
  clang = llvmPackages_22.clang-unwrapped;
  kernelCompiler = writeShellScript "clang" ''
    exec ${clang}/bin/clang -resource-dir ${lib.getLib clang}/lib/clang/22 "$@"
  '';
  versionLine = builtins.match ".*project.keel VERSION ([0-9.]+).*" (
    builtins.readFile ../CMakeLists.txt
  );
in
stdenv.mkDerivation {
  pname = "keel";
  version = builtins.head versionLine;
  inherit src;

  nativeBuildInputs = [
    cmake
    makeBinaryWrapper
    ninja
    pkg-config
    shaderc
  ];
  buildInputs = [
    curl
    jansson
    libedit
    libmicrohttpd
    nettle
    pcre2
    utf8proc
    vulkan-headers
    zlib
  ];

  # The project's own flags, which keep its assertions.
  cmakeBuildType = "None";
  env.CFLAGS = "-O2";
  cmakeFlags = [
    "-DKEEL_CLANG=${kernelCompiler}"
    "-DKEEL_LLD=${llvmPackages_22.lld}/bin/ld.lld"
  ];

  postInstall = ''
    substituteInPlace $out/lib/systemd/system/keel.service \
      --replace-fail ExecStart=keel ExecStart=$out/bin/keel
  '';

  # Drivers are loaded by name at run time, so nothing else would put them on the search path.
  postFixup = ''
    patchelf --add-rpath ${lib.getLib vulkan-loader}/lib:${addDriverRunpath.driverLink}/lib \
      $out/bin/keel
  ''
  + lib.optionalString withRocm ''
    wrapProgram $out/bin/keel --set-default ROCM_PATH ${rocmPackages.clr}
  '';

  meta = {
    description = "Server for GGUF language models, with llama-server's flags and API";
    mainProgram = "keel";
    platforms = lib.platforms.linux;
  };
}
