/* Runs one round of a program. Nothing is freed, so references need no counts. */

#include <stdio.h>
#include <stdlib.h>

size_t run(size_t rounds);

void *allocate(size_t size) __asm__("runtime.allocate");
void retain(void *object) __asm__("runtime.retain");
void release(void *object) __asm__("runtime.release");

void *allocate(size_t size) { return malloc(size); }
void retain(void *object) { (void)object; }
void release(void *object) { (void)object; }

int main(void) { return printf("%zu\n", run(1)) < 0; }
