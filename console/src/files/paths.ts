// A file's name need not be UTF-8, so these paths are percent-encoded, all but their slashes.

export const childOf = (folder: string, encodedName: string) =>
  `${folder.replace(/\/$/, "")}/${encodedName}`;

/** A name that is not UTF-8 has its high bytes spelled out, as in \xE9. */
export function readable(encoded: string) {
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded.replace(/%([0-9a-f]{2})/gi, (_, digits: string) => {
      const byte = parseInt(digits, 16);
      return byte < 0x80 ? String.fromCharCode(byte) : `\\x${digits.toUpperCase()}`;
    });
  }
}

export const nameOf = (path: string) => readable(path.slice(path.lastIndexOf("/") + 1));
