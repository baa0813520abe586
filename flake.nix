{
  description = "A server for GGUF language models, with llama-server's flags and API";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      forEachSystem = nixpkgs.lib.genAttrs [
        "x86_64-linux"
        "aarch64-linux"
      ];
    in
    {
      packages = forEachSystem (system: rec {
        default = nixpkgs.legacyPackages.${system}.callPackage ./packaging/package.nix {
          src = self;
        };
        rocm = default.override { withRocm = true; };
      });

      overlays.default = final: _: {
        keel = final.callPackage ./packaging/package.nix { src = self; };
      };
    };
}
