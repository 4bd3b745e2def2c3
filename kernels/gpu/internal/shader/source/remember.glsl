// Writes the inputs that later steps need: the last few to each kept state, and those of guesses to the journal. The
// grid is inputs and sequences.

#include "recurrence.glsl"

void run() {
    uint index = group.x * THREADS + thread;
    Course course = courseOf(group.y);
    awaitInputs();
    if (index >= inputs) return;
    // The oldest goes first, and the journal last, so that nothing is overwritten before it is read.
    for (uint keep = 0; keep < course.keeps && index < channels; keep++) {
        for (uint back = args.taps - 1; back > 0; back--) {
            store32(historyIn(keptIn(course, keep), back - 1, index), floatBitsToUint(inputOf(course, keptAt(course, keep), back, index)));
        }
    }
    for (uint position = max(course.sure, course.firstRowAt); position < course.end; position++) {
        store32(journalled(course, position, index), floatBitsToUint(inputOf(course, position, 0, index)));
    }
}
