import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import * as v from 'valibot';

/** Parses and validates JSON. An error says where it is wrong and never what it holds, which may be a password. */
export function readJson<Schema extends v.GenericSchema>(
  what: string,
  schema: Schema,
  bytes: Uint8Array,
): v.InferOutput<Schema> {
  const result = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), legacyHookDecode(bytes, 'utf-8'), {
    abortEarly: true,
  });
  if (result.success) return result.output;
  const [issue] = result.issues;
  if (issue.type === 'parse_json') throw new Error(`${what} is not valid JSON`);
  throw new Error(`${what} has no valid ${v.getDotPath(issue)?.slice(0, 100) ?? 'object'}`);
}
