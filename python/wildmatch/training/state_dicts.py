from wildmatch.training.loop import arrays_of as arrays_of
