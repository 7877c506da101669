/** Runs tasks in the order given, at most `atOnce` at a time. A task must not reject. */
export class Limiter {
  private readonly waiting = new Set<() => Promise<void>>();
  private readonly running = new Set<Promise<void>>();

  constructor(
    private readonly atOnce: number,
    /** No task begins while this is false. Call `pump` when it may have become true. */
    private readonly isOpen: () => boolean = () => true,
  ) {}

  /** How many tasks are waiting to begin. */
  get held(): number {
    return this.waiting.size;
  }

  /** Returns a function that withdraws the task. That function returns false if the task has already begun. */
  add(task: () => Promise<void>): () => boolean {
    this.waiting.add(task);
    this.pump();
    return () => this.waiting.delete(task);
  }

  /** Begins as many waiting tasks as may run. */
  pump(): void {
    for (const task of this.waiting) {
      if (this.running.size >= this.atOnce || !this.isOpen()) return;
      this.waiting.delete(task);
      const run: Promise<void> = task().then(() => {
        this.running.delete(run);
        this.pump();
      });
      this.running.add(run);
    }
  }

  /** Resolves when no task is running. */
  async drained(): Promise<void> {
    while (this.running.size > 0) await Promise.all(this.running);
  }
}
