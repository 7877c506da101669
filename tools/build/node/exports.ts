// Node exports the insides of V8, ICU and itself for native addons, and we load none.
import { endOf, readSymbols, relocatedSymbols, UnknownLayout } from './elf.js';

/** A C++ name that mentions one of their namespaces, as in `_ZN2v87Isolate5EnterEv`. No system library has such a name. */
const FOR_ADDONS = /^_Z\w*(N|NK)(2v8|4node|5cppgc|\d+icu_\d+|12v8_inspector)\d\w*$/;

/**
 * Fills those symbols and their names with zeros, which compress to nothing. Every table keeps its place and its
 * numbering, so nothing that points into one has to change.
 */
export function blankExports(node: Buffer): void {
  const symbols = readSymbols(node);
  const relocated = relocatedSymbols(node);
  const unused = new Set(
    symbols.filter(({ isDefined, name }, index) => isDefined && FOR_ADDONS.test(name) && !relocated.has(index)),
  );
  if (unused.size === 0) throw new UnknownLayout('it exports nothing of V8');
  for (const { entry, name, nameOffset } of unused) {
    node.fill(0, entry.offset, endOf(entry));
    node.fill(0, nameOffset, nameOffset + name.length);
  }
  // The linker stores a name as the tail of a longer one where it can.
  for (const symbol of symbols) if (!unused.has(symbol)) node.write(symbol.name, symbol.nameOffset, 'latin1');
}
