import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { nodesOf, PAGES } from '../support/manual.js';

const textOf = (node) => node.value ?? (node.children ?? []).map(textOf).join('');

/** As GitHub makes them: a heading that comes again gets -1, then -2. */
async function anchorsOf(path) {
  const headings = (await nodesOf(path)).filter(({ type }) => type === 'heading');
  const slugs = headings.map((heading) =>
    textOf(heading)
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}

async function brokenLinks(page) {
  const broken = [];
  for (const { url } of await nodesOf(page)) {
    if (url === undefined || URL.canParse(url)) continue;
    const [file, anchor] = url.split('#').map(decodeURIComponent);
    const target = file ? join(dirname(page), file) : page;
    const checksAnchor = anchor && target.endsWith('.md');
    if (!existsSync(target) || (checksAnchor && !(await anchorsOf(target)).includes(anchor))) broken.push(url);
  }
  return broken;
}

t.test('a missing file or heading is found, and code is no link', async (t) => {
  const directory = t.testdir({
    'a.md': [
      '# A',
      '[1](b.md#the-up-file-part-2) [2](b.md#again-1) [3](#a) [4](https://example.com/x) `[5](code.md)`',
      '[6](gone.md) ![7](gone.svg) [8](b.md#comment) [9](#b)',
      '| [10](b.md#again-2) |\n| - |',
    ].join('\n\n'),
    'b.md': '# The `up` file: part 2\n\n## Again\n\n## Again\n\n```sh\n# comment\n```\n',
  });
  t.strictSame(await brokenLinks(join(directory, 'a.md')), [
    'gone.md',
    'gone.svg',
    'b.md#comment',
    '#b',
    'b.md#again-2',
  ]);
});

t.test('every relative link of the manual leads somewhere', async (t) => {
  for (const page of PAGES) t.strictSame(await brokenLinks(page), [], page);
});
