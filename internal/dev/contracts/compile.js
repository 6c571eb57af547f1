// Compiles the Solidity files beside this one into compiled/. Run by `go generate`.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";
import solc from "solc";

const require = createRequire(import.meta.url);
const files = readdirSync(".").filter((name) => name.endsWith(".sol"));
const outputs = ["abi", "evm.bytecode.object", "evm.deployedBytecode.object"];

/** @param {string} path */
const readImport = (path) => ({ contents: readFileSync(require.resolve(path), "utf8") });

mkdirSync("compiled", { recursive: true });
for (const file of files) {
  const input = {
    language: "Solidity",
    sources: { [file]: { content: readFileSync(file, "utf8") } },
    settings: {
      // Paris, so that the code also runs where SELFDESTRUCT still deletes a contract. OpenZeppelin's NFTs need MCOPY.
      evmVersion: file === "Collectibles.sol" ? "cancun" : "paris",
      optimizer: { enabled: true },
      metadata: { appendCBOR: false },
      outputSelection: { [file]: { "*": outputs } },
    },
  };
  const { errors = [], contracts } = JSON.parse(solc.compile(JSON.stringify(input), { import: readImport }));
  for (const { severity, formattedMessage } of errors) {
    if (severity === "error") {
      process.stderr.write(formattedMessage);
      process.exit(1);
    }
  }
  for (const [name, { abi, evm }] of Object.entries(contracts[file])) {
    const artifact = { abi, creation: `0x${evm.bytecode.object}`, runtime: `0x${evm.deployedBytecode.object}` };
    writeFileSync(`compiled/${name}.json`, `${JSON.stringify(artifact)}\n`);
  }
}
