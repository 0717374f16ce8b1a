import { createRequire } from "node:module";

/** The package that carries this platform's executable. */
export const PLATFORM_PACKAGE = `stockade-${process.platform}-${process.arch}`;

/** Nothing if the client was installed from its source, or without its optional dependencies. */
export function packagedExecutable(): string | undefined {
  const name = process.platform === "win32" ? "stockade.exe" : "stockade";
  try {
    return createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/bin/${name}`);
  } catch {
    return undefined;
  }
}
