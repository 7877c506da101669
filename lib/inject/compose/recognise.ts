import { parseDocuments } from '../../documents/parse.js';
import type { Source } from '../../documents/source.js';

const KUBERNETES = /^(apiVersion|kind)\s*:|^\s*\{\s*"(apiVersion|kind)"/m;
const COMPOSE = /\b(services|include)["']?\s*:/;

/** A manifest may be large, so most are told by their text alone, and are not parsed twice. */
export function isComposeFile(source: Source): boolean {
  if (!COMPOSE.test(source.text) || KUBERNETES.test(source.text)) return false;
  for (const { root } of parseDocuments(source)) {
    if (!root.isMapping) return false;
    const keys = root.allEntries();
    return !keys.has('kind') && (keys.has('services') || keys.has('include'));
  }
  return false;
}
