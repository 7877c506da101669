// The two things that keep code out of a wrapper's start: import() of our own modules, and any import of a package.
import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { join, relative } from 'node:path';
import { build, type BuildOptions, type Plugin } from 'esbuild';

const PACKAGE = /^[^./]/;
/** How a chunk asks for a package: this, then the name of the package's chunk. */
const LAZY_PREFIX = 'lazy:';

export interface Imports {
  project: string;
  /** What our source imports from npm, as it is written: `yaml`, `ajv/dist/2020.js`. */
  libraries: string[];
  /** The modules behind an import() that have a default export. */
  withDefault: Set<string>;
}

/** A quick pass over our own source, since esbuild has to be given every entry point beforehand. */
export async function surveyImports(
  options: BuildOptions & { absWorkingDir: string },
  entry: string,
): Promise<Imports> {
  const project = options.absWorkingDir;
  const { metafile } = await build({
    ...options,
    entryPoints: [entry],
    packages: 'external',
    metafile: true,
    logLevel: 'error',
  });
  const outputs = Object.values(metafile.outputs);
  const imported = outputs.flatMap(({ imports }) => imports.filter(({ external }) => external).map(({ path }) => path));
  const withDefault = outputs.flatMap(({ entryPoint, exports }) =>
    entryPoint && exports.includes('default') ? [join(project, entryPoint)] : [],
  );
  return {
    project,
    libraries: [...new Set(imported)].filter((path) => !isBuiltin(path)).sort(),
    withDefault: new Set(withDefault),
  };
}

/**
 * esbuild makes a chunk for each set of entry points that share code, which would break the start into dozens. So each
 * import() goes to a module that also imports the whole program, and all that the start needs falls into one chunk.
 */
export function lazyImports({ project, withDefault }: Imports, entry: string): Plugin {
  return {
    name: 'lazy-imports',
    setup(plugin) {
      plugin.onResolve({ filter: /^\./ }, async ({ path, kind, importer, resolveDir }) => {
        if (kind !== 'dynamic-import' || isInPackage(importer)) return undefined;
        const resolved = await plugin.resolve(path, { kind: 'import-statement', importer, resolveDir });
        if (resolved.errors.length > 0) return { errors: resolved.errors };
        return { path: relative(project, resolved.path), namespace: 'import' };
      });
      plugin.onLoad({ filter: /./, namespace: 'import' }, ({ path }) => {
        const target = join(project, path);
        const lines = [`import ${JSON.stringify(entry)};`, `export * from ${JSON.stringify(target)};`];
        if (withDefault.has(target)) lines.push(`export { default } from ${JSON.stringify(target)};`);
        return { contents: lines.join('\n'), resolveDir: project };
      });
    },
  };
}

const chunkOf = (library: string): string => `npm-${library.replaceAll('/', '+')}`;

/** The extension gives a CommonJS package the default export that Node would give it. */
export function libraryEntries({ libraries }: Imports): { in: string; out: string }[] {
  return libraries.map((library) => ({ in: `library:${library}.mjs`, out: chunkOf(library) }));
}

/** Makes each package an entry point, and leaves our imports of it to `withLibraries`. */
export function lazyLibraries({ project, libraries }: Imports): Plugin {
  return {
    name: 'lazy-libraries',
    setup(plugin) {
      plugin.onResolve({ filter: /^library:/ }, ({ path }) => ({
        path: path.slice('library:'.length),
        namespace: 'library',
      }));
      plugin.onLoad({ filter: /./, namespace: 'library' }, ({ path }) => ({
        contents: `export * as library from ${JSON.stringify(path.slice(0, -'.mjs'.length))};`,
        resolveDir: project,
      }));
      plugin.onResolve({ filter: PACKAGE, namespace: 'file' }, ({ path, importer, kind }) => {
        if (kind === 'entry-point' || isBuiltin(path) || isInPackage(importer)) return undefined;
        if (needsLoadingAtOnce(path, importer)) return undefined;
        // One that the survey did not see is imported only by code that this form leaves out.
        return {
          path: libraries.includes(path) ? `${LAZY_PREFIX}${chunkOf(path)}.cjs` : path,
          external: true,
          sideEffects: false,
        };
      });
    },
  };
}

/**
 * A stand-in for a package, which loads it when an export is first read, and then takes on its exports. The proxy is
 * the prototype because esbuild's wrapper for default imports keeps the prototype, but copies own properties at once.
 */
const LAZY_REQUIRE = `require = ((load) => (id) => !id.startsWith('${LAZY_PREFIX}') ? load(id) : Object.create(new Proxy({}, {
  get(_, name, standIn) {
    if (name === '__esModule') return true;
    const { library } = load('./' + id.slice(${LAZY_PREFIX.length}));
    Object.defineProperties(standIn, Object.getOwnPropertyDescriptors(library));
    return library[name];
  },
})))(require);
`;

export function withLibraries(code: string, imports: readonly { path: string }[]): string {
  return imports.some(({ path }) => path.startsWith(LAZY_PREFIX)) ? LAZY_REQUIRE + code : code;
}

function isInPackage(path: string): boolean {
  return path.includes('/node_modules/');
}

/** `import 'name'` and `export * from 'name'` read no export by name, so a stand-in would never load the package. */
function needsLoadingAtOnce(library: string, importer: string): boolean {
  const statements = readFileSync(importer, 'utf8').matchAll(/^\s*(?:import|export \* from) ['"](.+?)['"]/gm);
  return [...statements].some(([, name]) => name === library);
}
