from llama_assay.cli import main

main()
