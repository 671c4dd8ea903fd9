# Usage: Rscript qgam.R FOLDER LEVEL...
# Reads train.csv (response last) and new.csv from FOLDER, and writes quantiles.csv there.
suppressMessages(library(qgam))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
taus <- as.numeric(arguments[-1])
train <- read.csv(file.path(folder, "train.csv"), stringsAsFactors = TRUE)
new <- read.csv(file.path(folder, "new.csv"), stringsAsFactors = TRUE)

predictors <- names(new)
k <- if (length(predictors) == 1) 20 else if (length(predictors) > 10) 4 else 6
is_smooth <- sapply(train[predictors], function(x) is.numeric(x) && length(unique(x)) > 10)
terms <- ifelse(is_smooth, sprintf('s(%s, bs = "cr", k = %d)', predictors, k), predictors)
model <- reformulate(terms, names(train)[ncol(train)])
if (length(predictors) <= 5) model <- list(model, reformulate(terms))

set.seed(0)
invisible(capture.output(fits <- suppressWarnings(mqgam(model, data = train, qu = taus))))
quantiles <- sapply(taus, function(tau) qdo(fits, tau, predict, newdata = new))
write.csv(quantiles, file.path(folder, "quantiles.csv"), row.names = FALSE)
