export const MIB = 2 ** 20;

export interface Row<Sample = number> {
  subject: string;
  samples: Sample[];
}

/** Several ways of doing one thing, and what each took. */
export interface Figure {
  title: string;
  unit: 'µs' | 'ms' | 's' | 'MiB' | 'pids';
  rows: Row[];
  /** The subject that the ratios are against. */
  baseline: string;
}

export interface Contender<Sample = number> {
  subject: string;
  measure: () => Promise<Sample> | Sample;
  /** A slow one sits out some rounds. */
  every?: number;
}

/** Each round measures every contender, starting one further along, so that no drift of the machine favours one. */
export async function interleave<Sample = number>(
  rounds: number,
  contenders: readonly Contender<Sample>[],
): Promise<Row<Sample>[]> {
  const rows = contenders.map((it) => ({ ...it, samples: [] as Sample[] }));
  for (let round = 0; round < rounds; round++) {
    const turn = round % rows.length;
    for (const row of [...rows.slice(turn), ...rows.slice(0, turn)]) {
      if (round % (row.every ?? 1) === 0) row.samples.push(await row.measure());
    }
  }
  return rows.map(({ subject, samples }) => ({ subject, samples }));
}

/** By nearest rank, so with under 100 samples the 99th is the largest. */
export function percentile(samples: readonly number[], rank: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil((rank / 100) * samples.length) - 1] ?? NaN;
}

export function median(samples: readonly number[]): number {
  return percentile(samples, 50);
}

/** None for a subject that was left out. */
export function samplesOf({ rows }: Figure, subject: string): number[] {
  return rows.find((row) => row.subject === subject)?.samples ?? [];
}

export function medianOf(figure: Figure, subject: string): number {
  return median(samplesOf(figure, subject));
}

export function ratio(figure: Figure, subject: string, baseline: string): number {
  return medianOf(figure, subject) / medianOf(figure, baseline);
}

export function rounded(value: number): string {
  if (Number.isNaN(value)) return '';
  return String(Number(value.toPrecision(value >= 100 ? String(Math.round(value)).length : value >= 10 ? 3 : 2)));
}
