// JSON without surprises, since people approve tool calls by what they read here.

/** Keeps integers beyond 2^53, such as ids, which `JSON.parse` alone would round. */
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_key, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

/** Indented, with the characters that hide or reorder text spelt out. */
export function exact(value) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const unseen = /[\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
  return JSON.stringify(value, null, 2).replace(unseen, (found) => found.replace(/[^]/g, escape));
}
